"""Read CSV, Excel, JSON Lines and Parquet files as tables of text, and write CSV files."""
