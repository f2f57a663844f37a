//! What a team needs around the ID: adoption, other layouts, codes and node leases.
