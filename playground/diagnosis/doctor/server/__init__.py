"""Does a server honour its sampling settings? Its draws are held to its own raw probabilities."""
