"""What a hub and its nodes share: the invitation, the records of the post, and the state of a job."""
