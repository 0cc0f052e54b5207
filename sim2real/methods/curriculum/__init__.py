"""What SPRL and DORAEMON share: widening the training distribution as fast as the policy learns."""
