#!/bin/sh
# Prints the price of $1 items at $2 each.
echo $(($1 + $2))
