"""OpenAI's Chat Completions API, for chat clients. See docs/chat-clients.md."""
