"""What a competent user would write without plantbench. Each script prints its figures as a last line of JSON."""
