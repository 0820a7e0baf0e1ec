"""The store, and the stages that fill it and cut it into windows."""
