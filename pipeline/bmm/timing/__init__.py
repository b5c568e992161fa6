"""The one timing formula, a file a term. Times are ticks and sizes are bytes. Start at total.py."""
