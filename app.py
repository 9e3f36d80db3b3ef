"""The dashboard: navigation only."""

from cellqc.ui.common.navigation import show_navigation
from cellqc.ui.common.preloading import PRELOADER

with PRELOADER.pause():
    show_navigation().run()
