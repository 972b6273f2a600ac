"""The active learning loop on a user's own data, stored in a project directory."""
