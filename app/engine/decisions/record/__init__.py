"""What scores, forecasts and valuations promised, held against what came."""
