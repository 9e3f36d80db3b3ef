"""Assignment of images to vessels, wells and scans."""
