"""`python -m fadeproof`."""

from fadeproof.cli import main

main()
