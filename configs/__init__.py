"""Configuration files, installed as pipeline.configs."""
