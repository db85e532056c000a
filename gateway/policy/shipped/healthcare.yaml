# For clinical guidelines and hospital procedures. It also masks dates, places and facilities.
name: healthcare
expansion:
  prompt: |-
    Write the recommendation from a clinical guideline or hospital procedure that answers the question. Use clinical terms and generic drug names. Give no doses, patient details or preamble.
    Question: {query}
    Recommendation:
scrubbing:
  languages: [en, zh, ja]
  entities:
    - PERSON
    - STREET_ADDRESS
    - POSTCODE
    - PHONE_NUMBER
    - EMAIL_ADDRESS
    - CREDIT_CARD
    - IBAN_CODE
    - NATIONAL_ID
    - ACCOUNT_NUMBER
    - DATE_OF_BIRTH
    - IP_ADDRESS
    - SECRET
    - DATE
    - PLACE
    - FACILITY
  threshold: 0.4
