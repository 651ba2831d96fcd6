"""Transport of X-rays and gamma rays."""
