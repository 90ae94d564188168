"""What the derivatives' formulas share. They are written once, in Array API operations."""
