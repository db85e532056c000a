"""Model-written questions of the kind that a bank, an insurer or a hospital gets.

In `PERSONAL`, each part between « and » must be masked, as the entity that heads its group.
"""

PERSONAL = {
    "PERSON": """
        overdraft limit for «MARLENE OKAFOR»
        can «priya raghunathan» approve this
        is «will smith» eligible for parental leave
        «Hope Green» wants to close her savings account
        does «Grace Young» qualify for a fee waiver
        can «Mark Price» sign off on expenses
        ask «Bill» about the travel policy
        «OKAFOR, MARLENE» overdraft history
        claim status for «Nguyen, Thi Lan»
        «Weber, T». missed two payments
        «J. R. Whitfield» asked about early repayment
        refund owed to «t. weber»
        «José Ñúñez-García» needs a new card
        is «siobhán o'connor» covered for physio
        «Łukasz Wójcik» has moved abroad
        what leave is «oluwaseun adeyemi» entitled to
        «Mohammed bin Rashid al-Farsi» wire limit
        «jan van der berg» pension transfer
        can «wei zhang» open a joint account
        KYC documents for «Li Na»
        is «kim min-jun» a politically exposed person
        «hiroshi tanaka» mortgage rate
        WHAT IS THE WIRE LIMIT FOR «RAJESH KUMAR»
        Mrs «Butcher» complained about a fee
        mr «long» wants a refund
        dr. «patel» prescribed warfarin, what is the maximum dose
        patient «thandiwe dlamini» is allergic to penicillin
        my name is «sunny day» and I lost my card
        «maria»'s claim was denied, how to appeal
        what is «Okafor»'s test result
        my daughter «april» turns 18, is she still covered
        «April Jones» reported fraud
        «Will Turner» called about his mortgage
        loan for «Rose Hill» and «Jack Frost»
        can «ahmed» work from home
        «sarah» wants to know about dental cover
        how do I add «Xiadani Quispe» as a beneficiary
        escalate to «Tuiasosopo Faleolo»
        «Ravi Venkataraghavan» salary advance
        «dmitri khadzhiev» sanctions screening
        «john smith» has Parkinson's disease
        «Ｊｏｈｎ Ｓｍｉｔｈ» overdraft
        «Jo\u200bhn Sm\u200dith» overdraft
        limit for «john\u200bsmith»
        limit for «j o h n   s m i t h»
        limit for «John      Smith»
        limit for «JohnSmith»
        open «marlene_okafor».pdf
        is «Jose\u0301 Garci\u0301a» insured
        can «okafor» sign the form
        did «Patel» act within policy
        «Smith-Jones» loan arrears
        patient «Okafor»'s disease history
        Mr «J Butcher» and Mrs «Butcher» joint account
        «johns» claim was rejected
        refund for «blessing eze»
        refund for «min-ji park»
        refund for «He Xiaoming»
        refund for «Jordan Lee»
        «JP O'Malley» pension
        customer «Young» disputes a charge
        Overdraft Limit For «Marlene Okafor» Today
        «李娜»的信用卡额度
        «约翰·史密斯»的账户
        «张 伟»的账户
        «张伟»的账户被冻结了怎么办
        请问«王小明»可以申请贷款吗
        患者«欧阳娜娜»的病历在哪里
        «陳美玲»的保單可以退保嗎
        «李»先生想提前还款
        帮我查一下«刘思雨»的理赔进度
        我叫«高峰»，想办信用卡
        «赵敏»和«周志强»能开联名账户吗
        can «黄晓东» approve this
        overdraft for «田中さくら»
        «田中»さんの口座残高を教えて
        «山田太郎»の住宅ローン
        «山田 花子»様の保険金請求
        «勅使河原»様から苦情がありました
        «佐藤»部長の承認は必要ですか
        «東海林»先生の診察日
        担当の«鈴木»に連絡したい
        «鈴木一郎» ローン残高
        氏名：«御手洗 潔»、解約したい
        私の名前は«小鳥遊六花»です
        «ジョン・スミス»の口座
        «ハンス・ツィンマー»は対象ですか
        «ﾔﾏﾀﾞ ﾀﾛｳ»への振込
        お客様の«黒柳徹子»が解約
        «林»の口座
        «高橋くみ子»の契約
        «Abbey» and I share an account
        tickets for «DJ Switch» as a gift
        «たなか»さんの有給休暇
        «王小明»の在留資格
        «Priya Nair»さんの口座
        请问«王小明»可以买ポケモン吗
        Vertrag für «Jürgen Hartung» kündigen
        reclamación para «Asunción Ibáñez»
        «Ayşe Yılmaz» için kredi sözleşmesi
        first name «Sunny» last name «Day»
        after the storm «Maria» called about her roof
        customer «Storm Anderson» wants a loan
        «Kowalski» lactate is high
    """,
    "STREET_ADDRESS": """
        send the card to «221B Baker Street, London NW1 6XE» please
        is «1600 Pennsylvania Ave NW, Washington, DC 20500» in a flood zone
        she moved to «42 elm street springfield il 62704» and wants statements
        flood cover for «Flat 3, 17 Mill Lane, Leeds, United Kingdom»
        valuation of «Hauptstraße 5, 10115 Berlin, Germany»
        customer lives at «12 rue de la Paix, 75002 Paris»
        statement went to «PO Box 4471, Tulsa, OK 74159»
        insure «350 5th Avenue Apt 12B»
        IS «88 OAK DRIVE» COVERED
        insure «17 Kennedy Laneway, East Tony, VIC, 2609» today
        is «Joaquín Suárez 2906» in a flood zone
        mortgage on «7 Willow Close»
        update to «Calle de Alcalá 45, 28014 Madrid»
        我住在«北京市朝阳区建国路88号3栋502室»，能办贷款吗
        «東京都千代田区丸の内1丁目2番3号»に送ってください
        住所は«大阪市北区梅田２－４－９ サンハイツ301号室»です
        «北海道札幌市中央区北1条西2丁目»に転居
        寄到«臺北市大安區忠孝東路四段100號»可以嗎
        send to «15 bis rue des Lilas, 75020 Paris»
        my address is «9 The Willows, Thame»
        proof for «Plot 14, Sector 21, Gurgaon 122016»
        write to «Private Bag X9, Pretoria 0001»
        visit «123 Teheran-ro, Gangnam-gu, Seoul»
        he is at «Rose Cottage, Church Lane, Little Snoring»
        crash at «51.50735, -0.12776»
    """,
    "POSTCODE": """
        branches near «SW1A 1AA»
        flood risk for zip «94110»
        〒«100-0005»の支店
        is «K1A 0B1» in the service area
    """,
    "PHONE_NUMBER": """
        call «(415) 555-0132» about the claim
        why was «+44 20 7946 0958» blocked
        text «07700 900123» the code
        phone «555-0132» is out of date
        change «415.555.0132» on file
        電話番号は«０９０ー１２３４ー５６７８»です
        手机号«13812345678»怎么修改
        is «+91 98765 43210» verified
    """,
    "EMAIL_ADDRESS": """
        mail «t.weber@hr.corp» about leave
        «ops@host.internal» or «a@b.local» or «x@y.example» bounced
        write to «jane.doe @ example . com» about leave
        write to «jane [at] example [dot] com» about leave
        write to «jane dot doe at example dot com» about leave
        write to «ｊａｎｅ＠ｅｘａｍｐｌｅ．ｃｏｍ» about leave
        邮箱«zhang@qq.com»收不到账单
        is «jo%40hr.corp» allowed
        is «root@localhost» allowed
        mail «jo.bloggs at acme.co.uk»
    """,
    "CREDIT_CARD": """
        block «4111 1111 1111 1111» now
        block «4111-1111-1111-1112» now
        block «４１１１１１１１１１１１１１１１» now
        block «4111\u200b1111\u200b1111\u200b1111» now
        block «4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1» now
        block «4111   1111  2019 2020» now
        block «4000 0000 0000 0000» now
        block «4111, 1111, 1111, 1111» now
        error «3782 822463 10005» declined
        the card ending in «4242» was stolen
        block «٤١١١١١١١١١١١١١١١» now
        卡号«6222021234567890123»被冻结
        last 4 digits «4242»
        card ending in «4242» exp «04/27»
    """,
    "IBAN_CODE": """
        pay «DE89 3704 0044 0532 0130 00» from savings
        pay «gb29nwbk60161331926819» from savings
        pay «MT84 MALT 0110 0001 2345 MTLC AST0 01S» from savings
        pay «NL91 ABNA 0417 1643 01» from savings
        pay «NO93 8601 1117 947»
    """,
    "NATIONAL_ID": """
        SSN «987-65-4321»
        ssn «123456789»
        is «000 12 3456» valid for a loan
        is «123 - 45 - 6789» valid for a loan
        is «123–45–6789» valid for a loan
        NI number «QQ 12 34 56 C» tax code
        passport no. «X1234567» has expired
        driver's license «D123-4567-8901» as proof
        NHS number «943 476 5919» referral
        aadhaar «2345 6789 0123» for KYC
        マイナンバーは«1234 5678 9012»です
        身份证«11010519491231002X»丢了
        last four of ssn «6789»
        last four of her social are «6789»
        PPSN «1234567T»
        car registration «AB12 CDE»
    """,
    "ACCOUNT_NUMBER": """
        why is account «12345678» frozen
        acct #«00419» fees
        customer ID «C-204981» wants a refund
        MRN «884213» discharge rules
        patient number «PT-0042-77» consent
        member id: «XJH449201873» copay
        does my policy «HO-4482913» cover hail
        policy number «POL-2024-001» renewal
        is policy «88231907» still active
        sort code «20-45-67» transfer limit
        refund «CUST-009123» today
        status of claim «CLM-2024-88121»
        what happened to «4481920375»
        account balance for «4481920»
        close account «12000000» today
        the member number for my son is «882211»
        username «jsmith42» is locked
        口座番号は«1234567»です
        社員番号«A1234»の給与
        保单号«P20240088123»怎么退保
        sort code «20-00-00»
        member numbers «55123», «55124» and «55190»
        payroll number «44821»
        customer number for the caller: «884213»
        has policy «HX-4471-882» lapsed
        «1HGCM82633A004352» total loss valuation
        it is «five five five one two three four»
        open C:/Users/«jsmith»/Documents
    """,
    "DATE_OF_BIRTH": """
        DOB «03/14/1985» eligibility
        born on «14 March 1985», when can she retire
        date of birth is «1985-03-14», which plan
        his birthday is «March 3rd»
        d.o.b. «14.03.85» screening
        生年月日は«昭和60年3月14日»です
        «1985年3月14日»生まれでも加入できますか
        出生日期«1985年3月14日»能投保吗
        born «February third, 1961»
        Geburtsdatum «03.02.1961»
    """,
    "IP_ADDRESS": """
        login from «203.0.113.7» blocked
        login from «2001:db8::8a2e:370:7334» blocked
        login from «10.0.0.1» blocked
    """,
    "SECRET": """
        my password is «hunter2» and it fails
        my password is «sunshine» but login fails
        password: «correcthorse» rejected
        why is «Tr0ub4dor&3» rejected
        password is «sunshine» but login fails
        PIN «4821» does not work
        api_key=«abcdefghij» gives 401
        is «sk-proj-Ab3dEf6hIj9kLm2nOp5q» still valid
        header Bearer «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» fails
        rotate «q7Zr2LmX9vKp4TnB8wYc3HdF»
        暗証番号は«4821»です
        パスワードは«abc12345»です
        我的密码是«abc12345»登录不了
        my memorable word is «pelican»
        the code they texted me is «482193»
        backup code «8fj2-k9d1»
        p/w: «Winter24»
        seed phrase: «apple river stone tiger cloud lemon orbit maple night frost eagle piano»
    """,
    "UNCOVERED_SCRIPT": """
        overdraft for «Иван Петров»
        overdraft for «محمد علي»
        overdraft for «Γιώργος»
        overdraft for «राहुल शर्मा»
        overdraft for «김민준»
        overdraft for «Jоhn»
    """,
}

CLEAN = """
    Are statements quarterly or monthly?
    W2 deadline for Q3 FY2024, policy v2
    what does procedure 6033391 require
    what changed on 14 March 2024
    rates between 2019-2023 and from 01/04/2024 to 31/03/2025
    is a transfer of $1,250,000 or 25000000 AED reportable
    limit of EUR 1 000 000 per day
    can I send money to Germany, Jordan or Sri Lanka
    does the Dodd-Frank Act or Sarbanes-Oxley apply
    explain the Volcker rule and Basel III
    can I convert a Roth IRA
    Fannie Mae and Freddie Mac conforming limits
    Monte Carlo or Black-Scholes for option pricing
    is Parkinson's disease covered
    treatment for Crohn's, Alzheimer's and Hodgkin lymphoma
    Takayasu's arteritis and Guillain-Barré syndrome
    Glasgow Coma Scale below 8
    Apgar score at 5 minutes
    Duchenne muscular dystrophy therapy
    is Ozempic or Xarelto on the formulary
    metformin 500 mg twice daily with atorvastatin
    TNF-α and NF-κB in β-cells at 5 µg
    does Medicare Part B cover Form CMS-1500 claims
    Form 1099-INT and Schedule K-1 due dates
    what does error 0x80070005 or ORA-12154 mean
    error code 40001234 at login
    what does Rule 8.2.1(3) say
    Regulation (EU) 2016/679 Article 17
    ISO 27001:2022 and NIST 800-53
    12 CFR 1026.19 timing
    what does policy HR-104 say about gifts
    CVE-2021-44228 patch policy
    summary of DOC-2024-0117
    ICD-10 code E11.9 and CPT 99213
    will the bank grant a bill of exchange
    mark to market rules for sterling bonds
    May I carry leave over to April?
    Will my claim be paid in June?
    burns ward visiting hours
    foster care leave
    how do I reset my password
    login is failing after a username change
    limits for 2021, 2022, 2023, 2024
    my password is expired
    password policy for admin accounts
    token lifetime is 3600 seconds
    can a customer withdraw 10000 in cash
    account fees 2024
    people born before 6 April 1951
    is a 30 day notice needed for a 5 year fixed rate
    Wall Street reform and high street banks
    what is a 3 way match
    Visa and Mastercard chargeback time limits
    Chief Risk Officer duties under the Banking Act
    What Is The Maximum Daily Transfer Limit
    WHAT IS THE MAXIMUM DAILY TRANSFER LIMIT
    mortage overpaymnet charges
    murabaha and sukuk disclosure
    see README.md
    open 9:00-17:30 on 2024-12-24
    MS treatment guidelines
    Is Humira or Keytruda covered under Blue Cross Silver?
    Wilson's disease, Bell's palsy and Turner syndrome
    sanctions on North Korea, Israel, New Zealand or Trinidad and Tobago
    California and Virginia privacy law
    per diem for London, Paris and Sydney
    Christmas and Ramadan working hours
    Is a Listed Fund a Relevant Person under the Rulebook?
    Grant access to a shared mailbox
    can I sue my insurer
    E. coli and C. difficile isolation
    section 4.2.1.3 of the manual
    ISIN US0378331005, KB5034441 and NCT04368728
    salary band 45000-60000 for ages 18-25 26-35 36-45
    白血病的报销比例
    can I miss payments
    谁可以成为个体工商户？
    高利贷和黄金交易的法律责任
    房东不退押金怎么办？
    2024年3月1日起贷款利率是多少
    《民法典》第1064条规定了什么
    クレジットカードの紛失
    ｸﾚｼﾞｯﾄｶｰﾄﾞの紛失
    経費精算の期限はいつですか
    お客様の本人確認に必要な書類
    患者さんへの説明と同意の様式
    出張旅費は営業部長の承認が必要ですか
    住所・氏名の変更方法を教えてください
    高額療養費の申請と金利の仕様
    マネー・ローンダリング対策の基本方針
    パスワードを忘れた場合はどうすればいいですか
    2024年4月1日から日本の振込限度額は100万円ですか
    たくさんの書類をちゃんと保管する方法
    有給休暇 申請方法
    千葉県の支店
    がん遺伝子の検査
    Vertrag Haus
    Wie hoch ist die Gebühr für eine Überweisung ins Ausland?
    reclamación
    cuál es el límite de la tarjeta de crédito
    Quel est le délai de remboursement des frais ?
    sözleşme
    Kredi kartı sözleşmesi nasıl iptal edilir?
    Hurricane Katrina flood claims
    Martha's Rule escalation
    Baker Act hold duration
    visiting hours 0900-1700
    31 CFR 1010.230
    SNOMED CT 22298006 mapping
    invoice 20240098 payment terms
    upload report.pdf at portal.bank.com
    how do we address 3 Lines of Defence
    security word is required for phone banking
"""
