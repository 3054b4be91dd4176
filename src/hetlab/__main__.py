from hetlab.cli import main

main()
