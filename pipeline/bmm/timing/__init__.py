"""The one timing formula, a file a term."""
