from cellqc.cli import main

main()
