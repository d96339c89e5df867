"""Presentation of a stored run: the HTML report, terminal and notebook summaries, exports and TensorBoard."""
