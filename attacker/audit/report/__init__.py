"""What people read: the HTML report, the gate as JUnit XML, and results as CSV."""
