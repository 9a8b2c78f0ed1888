"""What the attacks share: their base class, what they have learned, and shrinking."""
