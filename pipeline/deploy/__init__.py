"""What a team ships: rules, exports and kernels."""
