# The Gemini API's OpenAI-compatible endpoint.
name: gemini-2.0-flash-001
base_url: https://generativelanguage.googleapis.com/v1beta/openai
api_key_env: GEMINI_API_KEY
