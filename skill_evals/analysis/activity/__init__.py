"""What the runs did, worked out from their transcripts with no model."""
