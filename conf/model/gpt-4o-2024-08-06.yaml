# OpenAI, with the key in OPENAI_API_KEY. With no base_url here, OPENAI_BASE_URL still applies.
name: gpt-4o-2024-08-06
