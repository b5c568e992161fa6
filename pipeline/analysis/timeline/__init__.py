"""The passes over every event that need its neighbours in time. They hold no rule: SQL says what goes on which lane."""
