"""What the tests, the benchmark and the demo share: throwaway servers and a raw client."""
