#!/bin/sh
# Restores the dump that the argument names. Each record keeps its "_id".
exec elasticdump --input "$1" --output http://127.0.0.1:9280/logs-write
