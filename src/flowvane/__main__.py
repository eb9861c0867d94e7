from flowvane.cli import main

main()
