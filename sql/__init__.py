"""SQL files, installed as pipeline.sql."""
