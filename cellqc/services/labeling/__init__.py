"""Active and semi-supervised learning: the sample pool, users' labeling queues and machine labeling
rounds.
"""
