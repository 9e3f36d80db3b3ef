"""Culture tracking: scans, growth forecasts, well verdicts and clone ranking."""
