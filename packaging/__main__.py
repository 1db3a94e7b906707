"""`python -m gengrad`, in the wheel."""

from . import main

main()
