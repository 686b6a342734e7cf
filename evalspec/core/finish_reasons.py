"""What the finish reasons of all servers mean."""

# The server stopped a long turn of its own tools, and goes on if it is sent the reply back.
PAUSED = "paused"
# Cut off, but not by max_tokens. Callers get it as "truncated".
CUT_SHORT = "cut_short"
MALFORMED_CALL = "malformed_call"  # the model wrote a call that the server could not parse
BROKEN = "broken"  # the server gave up halfway, so the text is not what the model would have said
CALL = "call"

_REASONS = {
    "answer": "stop end_turn stop_sequence stop_token eos eos_token end complete completed finished",
    CALL: "tool_calls tool_call tool_use function_call",
    PAUSED: "pause_turn",
    "truncated": "length max_tokens max_output_tokens max_completion_tokens max_length token_limit",
    CUT_SHORT: "model_length time_limit model_context_window_exceeded context_length_exceeded repetition continuation",
    "refusal": """content_filter content_filtered refusal safety image_safety sensitive recitation blocklist
        prohibited_content spii guardrail_intervened error_toxic model_armor""",
    MALFORMED_CALL: "malformed_function_call malformed_tool_use malformed_tool_call",
    BROKEN: """timeout abort aborted failed cancelled canceled queued in_progress insufficient_system_resource
        engine_overloaded schema_enforcement_failed function_call_filter malformed_model_output malformed_response
        unexpected_tool_call missing_thought_signature pup_limited_disabled""",
}
_MEANINGS = {reason: meaning for meaning, reasons in _REASONS.items() for reason in reasons.split()}


def meaning_of(reason: object) -> str | None:
    # Gemini adds its own reason after a colon, as in "content_filter: PROHIBITED_CONTENT".
    name, _, detail = (part.strip() for part in str(reason).lower().replace("-", "_").partition(":"))
    return _MEANINGS.get(detail) or (BROKEN if name.endswith("error") else _MEANINGS.get(name))
