"""Writing results, figures and simulated data, so that nothing is lost or half written."""
