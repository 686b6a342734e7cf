# OpenAI, with the key in OPENAI_API_KEY. With no base_url here, OPENAI_BASE_URL still applies.
name: o3-mini-2025-01-31
