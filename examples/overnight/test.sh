#!/bin/sh
test "$(sh total.sh 3 4)" = 12 || { echo "3 items at 4 should cost 12"; exit 1; }
