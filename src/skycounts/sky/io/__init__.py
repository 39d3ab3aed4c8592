"""What all readers and writers of FITS files share."""
