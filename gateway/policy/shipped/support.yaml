# For help centres and troubleshooting guides. The example shows few-shot prompting.
name: support
expansion:
  prompt: |-
    Write the opening of the help article that solves the customer's problem. Use the names of the features and settings involved. Give no greeting.
    Customer: {query}
    Article:
  examples:
    - query: the code never comes to my new phone
      passage: >-
        If you do not receive a verification code, update the mobile number registered for
        two-step verification, or sign in with a recovery code.
