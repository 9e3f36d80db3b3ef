@echo off
rem Double-click this file on Windows to set up and start CellQC.
py -3 --version >nul 2>&1
if not errorlevel 1 (
    py -3 "%~dp0start.py" %*
    goto ended
)
python --version >nul 2>&1
if not errorlevel 1 (
    python "%~dp0start.py" %*
    goto ended
)
echo CellQC needs Python. Install Python 3.13 from python.org, then double-click this file again.
:ended
if errorlevel 1 pause
