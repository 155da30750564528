//! Points, faults and guards for product code: nothing unless a test arms them.
