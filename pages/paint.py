"""The Paint page: train a pixel classifier from annotations, and measure each field's differentiated
fraction.
"""

from cellqc.ui.common.page import show_page
from cellqc.ui.paint.views import show_paint_views

with show_page("Paint") as project:
    show_paint_views(project)
