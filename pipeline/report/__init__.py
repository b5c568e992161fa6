"""Terminal tables, CSV, HTML and Perfetto export."""
