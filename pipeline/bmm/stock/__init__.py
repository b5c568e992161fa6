"""What the stock batch_mat_mul_v3 operator would choose."""
