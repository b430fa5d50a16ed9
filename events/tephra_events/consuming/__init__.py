"""Readers and consumer groups. Nothing here imports Redis or asyncio before a user asks for them."""
