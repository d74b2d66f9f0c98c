"""Many runs side by side, and the tables that compare them."""
