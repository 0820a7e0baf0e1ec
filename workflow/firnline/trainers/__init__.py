"""The built-in trainers. Their code is part of a sweep's key, like a user's."""
