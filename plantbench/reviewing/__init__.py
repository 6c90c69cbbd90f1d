"""The pages on which a person marks trays, and sets or corrects onsets."""
