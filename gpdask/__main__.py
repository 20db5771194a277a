from gpdask.cli import main

main()
