from cofitor.cli import main

main()
