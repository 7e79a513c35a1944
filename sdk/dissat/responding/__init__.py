"""Samples replies, drops the bad ones and chooses one."""
